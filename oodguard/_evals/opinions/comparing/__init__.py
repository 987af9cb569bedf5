"""How far two models' answers disagree. Unlike two repeats, they seldom share a form."""
