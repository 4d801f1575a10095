"""The columns that a snapshot keeps beside the fields: those that `--keep` names, and the bans.

requests     what `--keep` asks for, and what a column's name says of it
finding      which headers hold it
cells        its cells in a block, each tied to its match or hero
bans         the bans in a block
keeper       cells become codes while the files are read, and codes become a `Column` at the end (`kinds`)
giveaways    columns that tell who won
left_out     what else the tables hold, for the summary
"""
