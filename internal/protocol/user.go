package protocol

// User is an account. No response has its secret.
type User struct {
	Name     string `json:"name"`
	Secret   string `json:"secret,omitempty"`
	Admin    bool   `json:"admin"`
	Disabled bool   `json:"disabled"`
	Rules    []Rule `json:"rules"`
}

// Rule allows or denies actions on a resource such as "Topic:orders" or "Group:pay-*".
type Rule struct {
	Resource string   `json:"resource"`
	Actions  []string `json:"actions"`
	// Sources are addresses and CIDR ranges; none means any.
	Sources []string `json:"sources,omitempty"`
	Deny    bool     `json:"deny,omitempty"`
	// Default rules count only where no other matches.
	Default bool `json:"default,omitempty"`
}

// UserOperation says what a [UserChange] does.
type UserOperation string

// The operations.
const (
	CreateUserOp UserOperation = "create"
	UpdateUserOp UserOperation = "update"
	DeleteUserOp UserOperation = "delete"
	GrantOp      UserOperation = "grant"
	RevokeOp     UserOperation = "revoke"
	ImportOp     UserOperation = "import"
)

// UserChange is the JSON body of [ChangeUsers]. It is carried out whole or not at all.
type UserChange struct {
	Operation UserOperation `json:"operation"`
	Name      string        `json:"name,omitempty"`
	// An update leaves alone what is absent of these three.
	Secret   string `json:"secret,omitempty"`
	Admin    *bool  `json:"admin,omitempty"`
	Disabled *bool  `json:"disabled,omitempty"`
	// Rules are granted or revoked.
	Rules []Rule `json:"rules,omitempty"`
	// Users are imported: each replaces the account of its name.
	Users []User `json:"users,omitempty"`
}
