"""The default detector, which scores a transcript with several models under random input transforms."""
