"""Discovery of clips from files, directories and manifests."""
