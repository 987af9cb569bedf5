"""A reward and a callback for TRL's trainers."""
