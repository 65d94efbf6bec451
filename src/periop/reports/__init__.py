"""Charts, HTML and Excel. Each job describes its findings as sections; one page template shows them."""
