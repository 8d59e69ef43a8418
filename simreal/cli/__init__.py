"""Arguments in, messages out. Hydra ends here."""
