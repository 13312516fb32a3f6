"""Maps from one vector space into another, in numpy and scipy alone.

Shapes in comments: N pairs, Q queries, T labels, and widths S (source), D (target), E (shared).
"""
