"""All that only scintigraphy knows. Shared code reaches it through `modality.Scintigraphy`."""
