"""Serving the Streamlit pages, behind a gate that asks who is there."""
