"""Files and frames to matches. `intake.ingest` is the way in, and a match passes these modules in turn:

formats/     a `File` becomes a `Table`, which gives its cells a `Block` at a time (`tables` has the types)
fields/      a table's `Layout`, and what its cells mean (`headers` and `values` have the words)
keeping/     the further columns that `--keep` names, and the bans
assembling   a table of whole matches is appended; any other is a `Part`, joined by match id (`joining`)
parsing      a block becomes typed rows, which `gathering` collects and checks, and `rejects` lists the others
freeze       `repeats` are merged, the `cohort` is chosen, and the snapshot is written and described

A source is the name of where a row came from: a file, a sheet, a database table or a frame.
`sheets` reads a table of boards for `predict` by the same route.
"""
