export const THEMES = ['Auto', 'Light', 'Dark'] as const;
export type Theme = (typeof THEMES)[number];

const THEME_KEY = 'riser.theme';

export function savedTheme(): Theme {
  return THEMES.find((theme) => theme === localStorage.getItem(THEME_KEY)) ?? 'Auto';
}

export function applyTheme(theme: Theme): void {
  localStorage.setItem(THEME_KEY, theme);
  document.documentElement.style.colorScheme = theme === 'Auto' ? 'light dark' : theme.toLowerCase();
}
