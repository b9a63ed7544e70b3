package mysql

// DataSections lets tests check the embedded lists against a server.
var DataSections = dataSections

// Builtins gives the names of a server's built-in functions.
var Builtins = Server.builtins
