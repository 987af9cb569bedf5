"""What every feature stands on: settings, the database, intervals and documents."""
