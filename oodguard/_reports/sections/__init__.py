"""The sections of a report. Each module has `section(scope) -> Section | None`."""
