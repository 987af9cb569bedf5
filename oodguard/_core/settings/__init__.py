"""Settings: flags beat `OODGUARD_*` variables, which beat `oodguard.toml`."""
