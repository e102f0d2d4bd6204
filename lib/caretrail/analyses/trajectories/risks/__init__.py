"""Rate ratios of each disease after each other, adjusted for what is known of the patients."""
