"""The web page that displays a graph and its transcripts, and its local HTTP server."""
