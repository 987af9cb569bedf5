"""An audit's result as a certificate, JSON, JUnit XML or traces."""
