"""What is measured.

A metric is a `records.Metric`, which says what it means and how it is judged, and the column of that name in the score
table. `formula.define` makes one together with the expression that fills the column. A new metric goes:

- in `every_answer.EVERY_ANSWER`, if an audit should measure it on the answers of every suite;
- in `tabular.TABLE_METRICS`, if it is measured on a table of labels and predictions;
- in a suite's `metrics`, with its column added by that suite's `measure`, if it belongs to that suite alone.
"""
