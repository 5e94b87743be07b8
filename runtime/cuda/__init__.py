"""The `cuda` back end's runtime. The driver is loaded only when a device is first needed."""
