package upstream

// HTTPStatus lets fleet.Health record the status without importing this package.
func (e StatusError) HTTPStatus() int { return e.Code }
