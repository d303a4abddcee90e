"""The implementation. Nothing here is public; each folder imports only from earlier ones."""
