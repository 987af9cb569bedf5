"""Serving the Streamlit pages behind a gate, and the `backend` that is all they may call."""
