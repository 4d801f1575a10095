# No augmentation.
{}
