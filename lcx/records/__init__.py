"""What a run stores: its folder, checkpoints and provenance, with the migrations of earlier formats."""
