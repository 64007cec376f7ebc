"""Arrays, code and networks that come from other frameworks or from the user."""
