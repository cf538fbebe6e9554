"""What users construct: each model ties a design, priors and fitting methods together."""
