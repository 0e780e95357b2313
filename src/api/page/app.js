// The local page.
