# No callbacks.
{}
