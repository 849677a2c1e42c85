// Package derivation has the version of the code that derives a run's Data and Summary.
package derivation

// Version must be raised with any change to that code or to an engine adapter. Stored runs of an
// older version are then rebuilt. It is internal because an exported constant may not change its value.
const Version = 4
