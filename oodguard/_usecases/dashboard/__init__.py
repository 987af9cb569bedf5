"""What only the dashboard needs: who is acting, and bounded views of the store."""
