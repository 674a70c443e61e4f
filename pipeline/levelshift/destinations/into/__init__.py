"""`--into`: a tree that is derived from its catalogue, which is called the source here.

A tree follows its source an item at a time. An item is a package, or a file between the packages.
`destination` is what the run calls.
`survey` finds the items that may differ, `planning` compares their content, `copying` stages what is new,
and `placing` journals it and has `moving` put it in place. `record` knows what we put there, and `intents`
keeps that true in a crash.
"""
