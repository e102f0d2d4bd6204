"""Read and validate registries.

A table passes these stages in order: resolve the argument (`input_table`), list its files (`files`), open its
format (`formats`), map its columns to roles (`column_mapping`, `layouts`), and read its rows (`reading`).
"""
