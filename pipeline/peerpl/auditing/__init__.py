"""How weak a file is, judged by clones that predict one another's steps."""
