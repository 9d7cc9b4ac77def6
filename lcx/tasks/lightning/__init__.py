"""A user's plain LightningModule and LightningDataModule, as a task and its data."""
