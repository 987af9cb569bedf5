"""From untidy records to traces, whichever source they came from."""
