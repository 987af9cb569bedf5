"""The gate before a deploy. `running` asks the questions, `marking` judges the replies."""
