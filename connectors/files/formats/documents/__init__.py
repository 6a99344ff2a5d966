"""JSON and XML documents, whose arrays are read like the sheets of a workbook."""
