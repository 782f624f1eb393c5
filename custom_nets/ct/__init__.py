"""All that only CT knows. Shared code reaches it through `modality.CT`."""
