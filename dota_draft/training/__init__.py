"""One batch source and one LightningModule for every arm."""
