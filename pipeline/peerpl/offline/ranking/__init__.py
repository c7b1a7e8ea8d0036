"""Which demonstrators and episodes are the weak ones. The audit, `curate` and the weights all ask here."""
