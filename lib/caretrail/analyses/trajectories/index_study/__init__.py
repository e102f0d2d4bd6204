"""An index disease's patients against matched comparators."""
