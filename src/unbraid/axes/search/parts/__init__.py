"""The search for parts: many strategies, each of them rare, that factorizations agree on."""
