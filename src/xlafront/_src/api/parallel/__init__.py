"""Programs and arrays that span devices and processes."""
