"""What the tests share: servers, a running system, clips and fake steps."""
