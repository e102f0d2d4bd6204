"""An unattended run that keeps a study up to date, one version beside another."""
