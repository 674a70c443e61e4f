"""`--into`: a tree that is derived from its catalogue, which is called the source here.

levelshift owns the tree, and makes it follow the source an item at a time. An item is a package, or a file
between the packages. One that differs is built again and exchanged, so a rerun mends whatever a kill left.

`destination` is what the run calls. `discovery` lists the names, `preflight` finds the items that may differ,
and `planning` compares their content. `placing` has `copying` stage what is new, and `moving` exchange it.
`state/record.py` knows what we put there, and `state/tree_staging.py` goes through what that displaced.
"""
