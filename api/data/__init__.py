"""Reading sets and values from Python objects and files, and matching them by label.

A file becomes a `Sheet` of cells (`files`, `csv_text`, `workbooks`) and loses its `margins`. `tables` finds
its header, and tries each layout: `long`, `across` and `plain`. Those pick `columns`, and `rows` puts each
value at its entry, by label (`matching`) or by time (`series`, `ordering`). The ways in are `sets`,
`values` and `calls`.
"""
