"""One client for each wire format. `stockade.models.loading` imports each when it is first needed."""
