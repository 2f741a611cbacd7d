// Apart from the preferences, so that the command line can name them without loading their prompts.
export const PREFERENCE_NAMES = ["no-emoji", "concise", "identity"] as const;

export type PreferenceName = (typeof PREFERENCE_NAMES)[number];
