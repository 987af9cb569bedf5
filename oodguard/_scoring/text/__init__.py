"""Reading words, dates and answers, in any script and in bounded time. Pure."""
