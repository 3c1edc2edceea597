"""What is kept on disk: run folders, and the cache of responses that later audits reuse."""
