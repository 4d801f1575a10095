# A file in this group names Lightning callbacks, each with its _target_ and settings. See docs/extending.md.
{}
